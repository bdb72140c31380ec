"""Short if / else-if lists learned from raw tables, with guarantees on their error."""
