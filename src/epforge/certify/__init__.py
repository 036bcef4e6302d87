"""`epforge certify`: every check on one library and one machine, and a report to share."""
