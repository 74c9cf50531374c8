# Shared by both steps. Usage: expect INPUT OUTPUT [ARGUMENT...]
expect() {
  diff <(printf '%b' "$2") <(printf '%b' "$1" | timeout 20 python3 tally.py "${@:3}")
}

counts_words() {
  expect 'Tide in, tide OUT;\nin again.' '2 in\n2 tide\n1 again\n1 out\n' && expect '42 !' ''
}
