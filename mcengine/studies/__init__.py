"""The built-in studies, which join `npi` and `designs` behind the Study interface."""
