suites += {'transformer': files()}
