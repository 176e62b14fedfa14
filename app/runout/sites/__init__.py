"""The index of sites, which is derived from the record and serves the maps and the site histories."""
