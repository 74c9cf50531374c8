#!/bin/sh
set -e
cd /workspace
cat > query.sql <<'END'
SELECT name, count(member_id) AS open
FROM members LEFT JOIN loans ON member_id = id AND returned_on IS NULL
GROUP BY id
ORDER BY open DESC, name;
END
