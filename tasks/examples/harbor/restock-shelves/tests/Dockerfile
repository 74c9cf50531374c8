FROM sweepyard-base
COPY test.sh /tests/
