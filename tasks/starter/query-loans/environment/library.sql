CREATE TABLE members (id INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE loans (member_id INTEGER NOT NULL REFERENCES members, title TEXT, returned_on TEXT);

INSERT INTO members VALUES (1, 'Ines'), (2, 'Omar');
INSERT INTO loans VALUES (1, 'Tide Tables', NULL), (2, 'Knots', '2024-03-02');
