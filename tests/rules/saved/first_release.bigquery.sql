CASE
  WHEN IF(IS_NAN(CAST(`x` AS FLOAT64)), NULL, CAST(`x` AS FLOAT64)) > 0.1e0
    AND CAST(`city` AS STRING) <> 'a\\b'
    AND CAST(`code` AS STRING) = '7'
    THEN 'it\'s\u000A'
  WHEN (`y` IS NULL OR `y` <> `y`)
    AND `paid` = TRUE
    AND CAST(`day` AS TIMESTAMP) < TIMESTAMP '2024-01-31 00:00:00+00:00'
    THEN 'b'
  ELSE 'c'
END
