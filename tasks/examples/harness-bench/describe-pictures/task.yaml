task_id: describe-pictures
title: Say what two pictures show
class: multimodal
difficulty: easy
timeout_sec: 300
tags: [vision]
