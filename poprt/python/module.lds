/* The module exports its entry point alone. */
{ global: PyInit__core; local: *; };
