"""What each page says. None of these modules knows of markup."""
