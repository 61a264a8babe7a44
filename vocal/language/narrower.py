"""Narrower words for broad ones.

OWL-ViT learnt from boxes that carry their most specific label, so it scores "person" low on a man.
"""

from collections.abc import Iterable

from vocal.classes import name_key

MOST_NARROWER = 8
_TABLE = {
    "person, people, human, human being, individual, pedestrian, somebody, someone": (
        "man, woman, child, boy, girl, person, pedestrian"
    ),
    "adult, grown-up": "man, woman",
    "child, children, kid": "boy, girl, baby, child",
    "animal, creature, beast, wildlife, fauna": "dog, cat, bird, horse, cow, sheep, fish, bear",
    "mammal": "dog, cat, horse, cow, sheep, bear, elephant, deer",
    "pet": "dog, cat, rabbit, hamster, parrot",
    "livestock, farm animal": "cow, sheep, goat, pig, horse, chicken",
    "poultry, fowl": "chicken, duck, goose, turkey",
    "insect, bug": "beetle, bee, butterfly, ant, fly, dragonfly, ladybug",
    "reptile": "lizard, snake, turtle, crocodile",
    "vehicle, motor vehicle, transport": "car, truck, bus, van, motorcycle, bicycle, train, tractor",
    "automobile, auto, motorcar": "car, van",
    "aircraft": "airplane, helicopter, jet",
    "watercraft": "boat, ship, sailboat, canoe",
    "fruit": "apple, banana, orange, grape, strawberry, lemon, pear, pineapple",
    "vegetable, veggie": "carrot, broccoli, tomato, potato, onion, lettuce, cucumber, bell pepper",
    "food, foodstuff": "pizza, sandwich, cake, bread, meat, salad, fruit, vegetable",
    "dessert": "cake, doughnut, cookie, ice cream, pie",
    "drink, beverage": "bottle, cup, glass, can, juice",
    "plant": "potted plant, flower, bush, tree",
    "furniture": "chair, table, sofa, bed, cabinet, desk, bench, shelf",
    "appliance, home appliance": "refrigerator, oven, microwave, toaster, washing machine, dishwasher",
    "electronics, electronic device, device, gadget": "laptop, cell phone, television, keyboard, camera",
    "tool": "hammer, screwdriver, wrench, pliers, saw, drill, scissors",
    "cutlery, utensil, silverware": "fork, knife, spoon, chopsticks",
    "tableware, dishware, crockery": "plate, bowl, cup, glass",
    "container": "box, bottle, jar, basket, bucket, bowl, can",
    "clothing, clothes, garment, apparel": "shirt, jacket, trousers, dress, coat, skirt, sweater, shorts",
    "footwear": "shoe, boot, sandal, sneaker",
    "headwear, headgear": "hat, cap, helmet",
    "luggage, baggage": "suitcase, backpack, handbag",
    "toy": "teddy bear, doll, toy car, ball",
    "musical instrument, instrument": "guitar, piano, violin, drum, trumpet, flute",
}
_NARROWER = {
    broad + plural: narrower.split(", ")
    for words, narrower in _TABLE.items()
    for broad in words.split(", ")
    for plural in ("", "s")
}
NARROWER_WORDS = frozenset(word for listed in _NARROWER.values() for word in listed)


def narrower_words(words: Iterable[str]) -> list[str]:
    """Those of the first of a class's words that is broad."""
    return next((_NARROWER[key] for key in map(name_key, words) if key in _NARROWER), [])
