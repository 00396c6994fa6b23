import engine

chain = engine.examples.exclusion(7, 5, 0.7)
