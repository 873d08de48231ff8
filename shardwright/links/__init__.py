"""Media behind http(s) links. Some are always dead, so here alone a failed request is a row's and not the run's."""
