task_id: amend-order
title: Keep an order right as the stock changes
class: long-running
difficulty: medium
timeout_sec: 300
prompt_files: [prompt_round1.txt, prompt_round2.txt]
tags: [rounds]
