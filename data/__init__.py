"""Videos, sound, caption files, words and the feature store."""
