"""From what a user asks for to a Plan. What cannot work is refused here, before any spending."""
