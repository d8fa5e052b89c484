suites += {'signal': files()}
