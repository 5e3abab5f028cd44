"""The everyday words from which a thing's name is guessed."""

_THINGS = """
apple, armchair, backpack, bag, ball, banana, basket, battery, bed, bench, bicycle, bin, blanket, book, bookshelf, boot,
bottle, bowl, box, bread, brush, bucket, cabinet, cable, cake, camera, can, candle, car, card, carpet, cat, chair,
charger, chest of drawers, chopsticks, clock, coat, coin, computer monitor, computer mouse, couch, cup, curtain,
cushion, desk, dog, doll, door, drawer, drill, egg, envelope, fan, figurine, floor, flower, folder, fork, fridge, fruit,
game controller, glass, glasses, glove, guitar, hammer, handle, hat, headphones, helmet, jar, jug, kettle, keyboard,
keys, knife, label, ladder, lamp, laptop, lid, magazine, mat, meat, microwave, mirror, mug, napkin, noodles, notebook,
oven, painting, pan, paper, pen, person, phone, plant, plate, poster, pot, power socket, printer, radiator,
remote control, robot, rock, scissors, screwdriver, sculpture, shelf, shirt, shoe, sign, sink, skull, speaker, sponge,
spoon, stairs, sticker, stool, stuffed animal, suitcase, table, tablet, tap, tape, teapot, television, tissue box,
toilet, towel, toy, toy vehicle, tray, tree, tube, umbrella, vase, vegetable, wall, wallet, wardrobe, watch, wheel,
window
"""
_SCRAPS = "blurry patch, shadow, reflection, dark corner, strip of wall, edge of something, wood grain, plain surface"

NAMES = [" ".join(word.split()) for word in _THINGS.split(",")]
VOCABULARY = [*NAMES, *_SCRAPS.split(", ")]  # what fits one of the last best gets no name
