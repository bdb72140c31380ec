CASE
  WHEN CAST(`x` AS REAL) > 0.1
    AND CAST(`city` AS TEXT) COLLATE BINARY <> 'a' || CHAR(92) || 'b'
    AND CAST(IIF(TYPEOF(`code`) = 'real' AND `code` = CAST(`code` AS INTEGER), CAST(`code` AS INTEGER), `code`) AS TEXT) COLLATE BINARY = '7'
    THEN 'it''s' || CHAR(10)
  WHEN `y` IS NULL
    AND CAST(`paid` AS BOOLEAN) = CAST(1 AS BOOLEAN)
    AND DATETIME(SUBSTR(`day`, 1, 19) || LTRIM(SUBSTR(`day`, 20), '.0123456789')) || SUBSTR(PRINTF('%.6f', '0' || SUBSTR(`day`, 20, 7)), 2) < '2024-01-31 00:00:00.000000'
    THEN 'b'
  ELSE 'c'
END
