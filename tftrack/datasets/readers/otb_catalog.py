"""The targets of each OTB edition, and their attributes (Wu, Lim and Yang, 2013 and 2015)."""

ATTRIBUTES = {
    "IV": "illumination variation",
    "SV": "scale variation",
    "OCC": "occlusion",
    "DEF": "deformation",
    "MB": "motion blur",
    "FM": "fast motion",
    "IPR": "in-plane rotation",
    "OPR": "out-of-plane rotation",
    "OV": "out of view",
    "BC": "background clutter",
    "LR": "low resolution",
}

_TABLE = """\
Basketball   2013 50 100 IV OPR OCC DEF BC
Biker             50 100 OPR SV OCC MB FM OV LR
Bird1             50 100 DEF FM OV
Bird2                100 OPR OCC DEF FM IPR
BlurBody          50 100 SV DEF MB FM IPR
BlurCar1             100 MB FM
BlurCar2          50 100 SV MB FM
BlurCar3             100 MB FM
BlurCar4             100 MB FM
BlurFace          50 100 MB FM IPR
BlurOwl           50 100 SV MB FM IPR
Board                100 OPR SV MB FM OV BC
Bolt         2013 50 100 OPR OCC DEF IPR
Bolt2                100 DEF BC
Box               50 100 IV OPR SV OCC MB IPR OV BC
Boy          2013    100 OPR SV MB FM IPR
Car1              50 100 IV SV BC LR
Car2                 100 IV BC
Car24                100 IV SV BC
Car4         2013 50 100 IV SV
CarDark      2013 50 100 IV BC
CarScale     2013 50 100 OPR SV OCC FM IPR
ClifBar           50 100 SV OCC MB FM IPR OV BC
Coke         2013    100 IV OPR OCC FM IPR
Couple       2013 50 100 OPR SV DEF FM BC
Coupon               100 OCC BC
Crossing     2013    100 SV DEF BC
Crowds            50 100 IV DEF BC
Dancer               100 OPR SV DEF IPR
Dancer2              100 DEF
David        2013 50 100 IV OPR SV OCC DEF MB IPR
David2       2013    100 OPR IPR
David3       2013    100 OPR OCC DEF BC
Deer         2013 50 100 MB FM IPR BC LR
Diving            50 100 SV DEF IPR
Dog                  100 OPR SV DEF
Dog1         2013    100 OPR SV IPR
Doll         2013    100 IV OPR SV OCC IPR
DragonBaby        50 100 OPR SV OCC MB FM IPR OV
Dudek        2013 50 100 OPR SV OCC DEF FM IPR OV BC
FaceOcc1     2013    100 OCC
FaceOcc2     2013    100 IV OPR OCC IPR
Fish         2013    100 IV
FleetFace    2013    100 OPR SV DEF MB FM IPR
Football     2013 50 100 OPR OCC IPR BC
Football1    2013    100 OPR IPR BC
Freeman1     2013    100 OPR SV IPR
Freeman3     2013    100 OPR SV IPR
Freeman4     2013 50 100 OPR SV OCC IPR
Girl         2013 50 100 OPR SV OCC IPR
Girl2                100 OPR SV OCC DEF MB
Gym                  100 OPR SV DEF IPR
Human2               100 IV OPR SV MB
Human3            50 100 OPR SV OCC DEF BC
Human4-2          50 100 IV SV OCC DEF
Human5               100 SV OCC DEF
Human6            50 100 OPR SV OCC DEF FM OV
Human7               100 IV SV OCC DEF MB FM
Human8               100 IV SV DEF
Human9            50 100 IV SV DEF MB FM
Ironman      2013 50 100 IV OPR SV OCC MB FM IPR OV BC LR
Jogging-1    2013    100 OPR OCC DEF
Jogging-2    2013    100 OPR OCC DEF
Jump              50 100 OPR SV OCC DEF MB IPR
Jumping      2013 50 100 MB FM
KiteSurf             100 IV OPR OCC IPR
Lemming      2013    100 IV OPR SV OCC FM OV
Liquor       2013 50 100 IV OPR SV OCC MB FM OV BC
Man                  100 IV
Matrix       2013 50 100 IV OPR SV OCC FM IPR BC
Mhyang       2013    100 IV OPR DEF BC
MotorRolling 2013 50 100 IV SV MB FM IPR BC LR
MountainBike 2013    100 OPR IPR BC
Panda             50 100 OPR SV OCC DEF IPR OV LR
RedTeam           50 100 OPR SV OCC IPR LR
Rubik                100 OPR SV OCC IPR
Shaking      2013 50 100 IV OPR SV IPR BC
Singer1      2013    100 IV OPR SV OCC
Singer2      2013 50 100 IV OPR DEF IPR BC
Skater               100 OPR SV DEF IPR
Skater2              100 OPR SV DEF FM IPR
Skating1     2013 50 100 IV OPR SV OCC DEF BC
Skating2-1        50 100 OPR SV OCC DEF FM
Skating2-2        50 100 OPR SV OCC DEF FM
Skiing       2013 50 100 IV OPR SV DEF IPR
Soccer       2013 50 100 IV OPR SV OCC MB FM IPR BC
Subway       2013    100 OCC DEF BC
Surfer            50 100 OPR SV FM IPR LR
Suv          2013    100 OCC IPR OV
Sylvester    2013 50 100 IV OPR IPR
Tiger1       2013    100 IV OPR OCC DEF MB FM IPR
Tiger2       2013 50 100 IV OPR OCC DEF MB FM IPR OV
Toy                  100 OPR SV FM IPR
Trans                100 IV SV OCC DEF
Trellis      2013 50 100 IV OPR SV IPR BC
Twinnings            100 OPR SV
Vase                 100 SV FM IPR
Walking      2013 50 100 SV OCC DEF
Walking2     2013 50 100 SV OCC LR
Woman        2013 50 100 IV OPR SV OCC DEF MB FM
"""
_TAGS = {name: tags for name, *tags in map(str.split, _TABLE.splitlines())}
_TAGS_BY_FOLDED_NAME = {name.casefold(): tags for name, tags in _TAGS.items()}


def get_edition_targets(kind: str) -> list[str]:
    """Returns the targets of `otb2013`, `otb50` or `otb100`, and [] for `otb`."""
    return [name for name, tags in _TAGS.items() if kind.removeprefix("otb") in tags]


def get_attributes(name: str) -> tuple[str, ...]:
    return tuple(tag for tag in _TAGS_BY_FOLDED_NAME.get(name.casefold(), ()) if tag in ATTRIBUTES)
