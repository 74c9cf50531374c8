#!/bin/sh
echo 10 > /workspace/answer.txt
