#!/bin/bash
source /tests/expect.sh
if counts_words; then reward=1; else reward=0; fi
echo "$reward" > /logs/verifier/reward.txt
