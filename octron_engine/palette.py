"""The colours that tell animals apart, everywhere."""

COLOURS = (
    *("#e6194b", "#4363d8", "#3cb44b", "#f58231", "#911eb4", "#17becf", "#f032e6", "#c9a400", "#469990", "#9a6324"),
    *("#800000", "#7f9fff", "#808000", "#ff8fa3", "#000075", "#8bd346", "#b388ff", "#00695c", "#ff6e40", "#607d8b"),
)


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]
