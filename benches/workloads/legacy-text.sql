-- GBK and latin1 text: 200,000 inserts, 50,000 updates. Conversion to UTF-8 dominates.
CREATE DATABASE bench;
USE bench;
SET cte_max_recursion_depth = 1000000;
CREATE TABLE reviews (
  id INT PRIMARY KEY,
  author VARCHAR(20) CHARACTER SET gbk NOT NULL,
  address VARCHAR(100) CHARACTER SET gbk NOT NULL,
  original TEXT CHARACTER SET gbk NOT NULL,
  reference CHAR(12) NOT NULL,
  city VARCHAR(40) NOT NULL,
  translation TEXT NOT NULL
) CHARACTER SET latin1;
INSERT INTO reviews
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200000)
SELECT i,
  CONCAT(SUBSTRING('赵钱孙李周吴郑王', 1 + i % 8, 1), SUBSTRING('春夏秋冬山川云海明月', 1 + CRC32(i) % 9, 2)),
  CONCAT(ELT(1 + i % 3, '北京市海淀区学院路', '上海市静安区南京西路', '成都市武侯区科华北路'), CRC32(i) % 900, '号'),
  REPEAT(CONCAT('订单', CRC32(-i) % 100000, '已经收到，包装完好，送货很快，下次还会再来购买。'), 1 + CRC32(i) % 5),
  LEFT(MD5(i), 12),
  ELT(1 + CRC32(i) % 5, 'Zürich', 'São Paulo', 'London', 'Besançon', 'Oslo'),
  REPEAT(ELT(1 + i % 3, 'The parcel arrived early and nothing was broken. ', 'Colis reçu très vite, déjà déballé – 20 € bien dépensés. ',
    'Schöne Größe, würde ich jederzeit wieder kaufen. '), 1 + CRC32(-i) % 5)
FROM n;
UPDATE reviews SET city = 'Malmö' WHERE id % 4 = 0;
