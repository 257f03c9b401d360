"""Real Apache httpd and PHP-FPM on loopback, and users for them."""
