"""Files and dataframes as typed columns."""
