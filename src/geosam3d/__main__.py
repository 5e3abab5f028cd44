from geosam3d.cli import main

main()
