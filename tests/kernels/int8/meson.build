suites += {'int8': files()}
