"""The sentences that a class's name is put into."""

from vocal.classes import tidy_name

_NAME_TEMPLATES = (
    "a photo of {}.",
    "a close-up photo of {}.",
    "a cropped photo of {}.",
    "there is {} in the scene.",
)

# Each question, and how a good answer to it starts. A small model needs the start to stay on the subject.
_QUESTIONS = (
    ("What does {} look like?", "{} looks like"),
    ("Describe the visual characteristics of {}.", "{} has"),
    ("What is {}, and what shape is it?", "{} is"),
    ("What colours and materials does {} usually have?", "{} is usually"),
    ("How can you recognise {} in a photo?", "{} can be recognised by"),
    ("What are the visible parts of {}?", "{} consists of"),
    ("Where would you see {}?", "{} is often seen"),
    ("How large is {}?", "{} is about"),
    ("What is the surface of {} like?", "the surface of {} is"),
    ("What does {} look like from far away?", "from far away, {} looks like"),
)


def with_article(name: str) -> str:
    name = tidy_name(name)
    return f"{'an' if name[:1].lower() in 'aeiou' else 'a'} {name}"


def name_prompts(name: str) -> list[str]:
    return [template.format(with_article(name)) for template in _NAME_TEMPLATES]


def vild_prompts(name: str) -> list[str]:
    """The 63 prompts of ViLD (Gu et al., 2022), which BARON uses."""
    name = tidy_name(name)
    one, the = with_article(name), f"the {name}"

    def qualified(adjectives: str) -> list[str]:
        return [
            phrase
            for word in adjectives.split(",")
            for phrase in (with_article(f"{word} {name}"), f"the {word} {name}")
        ]

    kinds = (
        "good,bad,bright,dark,low resolution,cropped,close-up,jpeg corrupted,blurry,pixelated,black and white"
    )
    media = [*(f"{kind} photo" for kind in kinds.split(",")), "painting"]
    shown = [one, the, f"my {name}", f"one {name}", f"many {name}"]
    shown += [f"{subject} in the scene" for subject in (one, the, f"one {name}")]
    shown += qualified("nice,cool,weird,small,large,clean,dirty,hard to see")
    things = [f"a photo of {subject}" for subject in shown]
    things += [f"a {medium} of {subject}" for medium in media for subject in (one, the)]
    things += qualified("plastic,toy,plushie,cartoon,embroidered")
    return [
        *(f"There is {subject} in the scene." for subject in (one, the)),
        *(f"itap of {subject}." for subject in (one, the, f"my {name}")),
        *(f"This is {thing}." for thing in things),
    ]


def questions(name: str, count: int) -> list[tuple[str, str]]:
    """`count` different (question, start of the answer) pairs."""
    subject = with_article(name)
    pairs = [(question.format(subject), start.format(subject)) for question, start in _QUESTIONS[:count]]
    return [(question, start[0].upper() + start[1:]) for question, start in pairs]
