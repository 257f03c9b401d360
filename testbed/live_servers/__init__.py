"""Real Apache httpd and PHP-FPM on loopback, and simulated users that load them."""
