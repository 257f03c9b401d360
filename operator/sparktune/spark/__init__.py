"""What sparktune knows of Spark. No I/O."""
