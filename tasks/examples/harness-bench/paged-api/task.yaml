task_id: paged-api
title: Total the parcels of a paged, flaky API
class: tool-use
difficulty: medium
timeout_sec: 300
tags: [http]
