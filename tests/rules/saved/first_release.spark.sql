CASE
  WHEN NULLIF(CAST(`x` AS DOUBLE), 'NaN') > 0.1e0
    AND CAST(`city` AS STRING) <> 'a\\b'
    AND IF(TYPEOF(`code`) IN ('float', 'double'), NULLIF(IF(CAST(`code` AS DOUBLE) % 1 = 0, CAST(TRY_CAST(`code` AS BIGINT) AS STRING), CAST(`code` AS STRING)), 'NaN'), CAST(`code` AS STRING)) = '7'
    THEN 'it\'s\u000A'
  WHEN (`y` IS NULL OR TYPEOF(`y`) IN ('float', 'double') AND CAST(`y` AS STRING) = 'NaN')
    AND `paid` = TRUE
    AND IF(TYPEOF(`day`) = 'timestamp', CAST(`day` AS TIMESTAMP), CAST(CAST(`day` AS TIMESTAMP_NTZ) || 'Z' AS TIMESTAMP)) < TIMESTAMP '2024-01-31 00:00:00+00:00'
    THEN 'b'
  ELSE 'c'
END
