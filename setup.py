"""Package metadata, read from settings.ini."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

here = Path(__file__).parent
parser = ConfigParser()
parser.read(here / "settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]
notebooks, app, dev = (settings[f"{extra}_requirements"].split() for extra in ("notebook", "app", "dev"))

setup(
    version=settings["version"],
    description=settings["description"],
    long_description=(here / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license_expression=settings["license"],
    python_requires=f">={settings['min_python']}",
    packages=find_packages(include=["scae_nb*"]),
    package_data={"scae_nb": ["trained/*"]},
    install_requires=settings["requirements"].split(),
    extras_require={"notebooks": notebooks, "app": app, "dev": notebooks + app + dev},
    entry_points={"console_scripts": settings["console_scripts"].split()},
)
