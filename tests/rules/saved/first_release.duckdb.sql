CASE
  WHEN NULLIF(CAST("x" AS DOUBLE), 'NaN') > 0.1e0
    AND CAST("city" AS TEXT) COLLATE "binary" <> 'a' || CHR(92) || 'b'
    AND IF(TYPEOF("code") IN ('FLOAT', 'DOUBLE'), REGEXP_REPLACE(CAST(NULLIF(TRY_CAST("code" AS DOUBLE), 'NaN') AS TEXT), '[.]0$', ''), CAST("code" AS TEXT)) COLLATE "binary" = '7'
    THEN 'it''s' || CHR(10)
  WHEN ("y" IS NULL OR TYPEOF("y") IN ('FLOAT', 'DOUBLE') AND ISNAN(TRY_CAST("y" AS DOUBLE)))
    AND "paid" = TRUE
    AND EPOCH_US("day") < EPOCH_US(TIMESTAMP '2024-01-31 00:00:00')
    THEN 'b'
  ELSE 'c'
END
