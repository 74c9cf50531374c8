#!/bin/sh
echo 7 > /workspace/answer.txt
