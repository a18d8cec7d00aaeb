module fx

go 1.27.0
