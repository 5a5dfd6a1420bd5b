package main

func Example() {
	main()
	// Output:
	// entry 1 has the token 0:0
	// entry 2 has the token 0:2
	// entry 3 has the token 0:4
}
