import sys

numbers = sorted(sys.stdin.read().split())
print(float(numbers[len(numbers) // 2]))
