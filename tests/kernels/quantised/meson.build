suites += {'quantised': files()}
