"""One module for each public function, and so for each command."""
