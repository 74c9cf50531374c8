#!/bin/sh
last=$(grep -aoE "[0-9]+" /workspace/answer.txt | tail -n 1)
if [ "$last" = 10 ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
