#!/bin/sh
# The check runs the agent's program as nobody, who must reach neither the tests nor the reward.
chmod 700 /tests
chmod 755 /logs/verifier
if python3 -IS /tests/check.py; then reward=1; else reward=0; fi
echo "{\"reward\": $reward}" > /logs/verifier/reward.json
