# Scrapes `scopetop serve` on two hosts.
scrape_configs:
  - job_name: scopetop
    scrape_interval: 15s
    static_configs:
      - targets: ["app1.example.com:9747", "app2.example.com:9747"]
