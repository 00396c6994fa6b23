import helper_mod

import engine

chain = engine.FiniteChain(helper_mod.P)
