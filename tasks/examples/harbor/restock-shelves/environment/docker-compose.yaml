services:
  main:
    depends_on:
      stockroom:
        condition: service_healthy

  stockroom:
    image: sweepyard-base
    command: python3 /srv/stockroom.py
    volumes:
      - ./stockroom.py:/srv/stockroom.py:ro
    healthcheck:
      test: curl --fail --silent http://localhost:8000/items
      interval: 1s
      retries: 30
