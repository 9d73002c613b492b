"""`skewless catalog`: what features a project has, who owns and uses them, and what they are made from."""
