import sqlite3
import time
from pathlib import Path

DATABASE = """
CREATE TABLE members (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE loans (member_id INTEGER NOT NULL REFERENCES members, title TEXT, returned_on TEXT);
INSERT INTO members VALUES (1, 'Yuki'), (2, 'Ada'), (3, 'Noor'), (4, 'Ada'), (5, 'Bram');
INSERT INTO loans VALUES
  (1, 'Moss', NULL), (1, 'Moss', NULL), (1, 'Ferns', '2024-01-09'),
  (2, 'Clocks', NULL), (3, 'Kites', '2024-02-11'), (4, NULL, NULL);
"""

database = sqlite3.connect(":memory:")
database.executescript(DATABASE)
deadline = time.monotonic() + 10
database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
rows = database.execute(Path("/workspace/query.sql").read_text()).fetchmany(10)
assert rows == [("Yuki", 2), ("Ada", 1), ("Ada", 1), ("Bram", 0), ("Noor", 0)], rows
