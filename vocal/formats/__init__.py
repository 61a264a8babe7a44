"""All that users bring or take away: photos, vocabularies, datasets and exports."""
