"""Arrays into figures. Bundles come as a mapping from a method's label to its bundle."""
