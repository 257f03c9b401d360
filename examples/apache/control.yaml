# Debian's Apache httpd (prefork) in front of PHP-FPM. See docs/live-servers.md.
prometheus:
  url: http://localhost:9090
histogram: http_request_duration_seconds
labels: {job: shop}
bounds: {soft: 500ms, hard: 2s}
goal: effectiveThroughput
period: 60s
tiers:
  - name: web
    template: httpd.conf.template
    config: /etc/apache2/conf-enabled/sparktune.conf
    reload: [apache2ctl, graceful]
    parameters:
      # Set max by the memory that you have: each worker is a process.
      workers: {min: 50, max: 1000, start: 150}
      keepAlive: {min: 1, max: 15, start: 5, relief: down}
  - name: app
    template: fpm.conf.template
    config: /etc/php/8.2/fpm/pool.d/zz-sparktune.conf
    reload: [sh, -c, php-fpm8.2 --test && service php8.2-fpm reload]
    parameters:
      children: {min: 4, max: 100, start: 5}
      mostSpare: {min: 2, max: 50, start: 3}
      leastSpare: {min: 1, max: 20, start: 1}
    order:
      - [leastSpare, mostSpare, children]
