CASE
  WHEN NULLIF(CAST("x" AS DOUBLE PRECISION), 'NaN') > 0.1
    AND CAST("city" AS TEXT) COLLATE "C" <> 'a' || CHR(92) || 'b'
    AND NULLIF(CAST("code" AS TEXT), CASE WHEN CAST(PG_TYPEOF("code") AS TEXT) IN ('real', 'double precision', 'numeric') THEN 'NaN' END) COLLATE "C" = '7'
    THEN 'it''s' || CHR(10)
  WHEN ("y" IS NULL OR CAST(PG_TYPEOF("y") AS TEXT) IN ('real', 'double precision', 'numeric') AND CAST("y" AS TEXT) = 'NaN')
    AND "paid" = TRUE
    AND EXTRACT(EPOCH FROM "day") < EXTRACT(EPOCH FROM TIMESTAMP '2024-01-31 00:00:00')
    THEN 'b'
  ELSE 'c'
END
