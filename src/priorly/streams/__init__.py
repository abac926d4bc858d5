"""Following series row by row: reading a stream, scoring surprises, and keeping the state safe."""
